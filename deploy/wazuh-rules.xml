<!-- Copy to /var/ossec/etc/rules/. Wazuh's own rule 86601 gives every EVE alert level 3, and these raise it.
     Alerts that come by syslog also need wazuh-decoders.xml. -->
<group name="ids,fedids,">
  <rule id="119000" level="5">
    <if_sid>86601</if_sid>
    <!-- Change this pattern along with the detector's signature base. -->
    <field name="alert.signature_id" type="pcre2">^19\d{5}$</field>
    <field name="alert.signature" type="pcre2">^FEDIDS\s</field>
    <description>$(alert.signature) from $(src_ip), low severity</description>
  </rule>
  <rule id="119001" level="12">
    <if_sid>119000</if_sid>
    <field name="alert.severity" type="pcre2">^1$</field>
    <description>$(alert.signature) from $(src_ip), high severity</description>
  </rule>
  <rule id="119002" level="8">
    <if_sid>119000</if_sid>
    <field name="alert.severity" type="pcre2">^2$</field>
    <description>$(alert.signature) from $(src_ip), medium severity</description>
  </rule>
  <rule id="119003" level="5">
    <if_sid>119000</if_sid>
    <field name="alert.severity" type="pcre2">^3$</field>
    <field name="alert.signature_id" type="pcre2">^1900000$</field>
    <description>FEDIDS: traffic from $(src_ip) is unlike this site's own</description>
  </rule>
</group>
