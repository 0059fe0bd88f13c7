<!-- Copy to /var/ossec/etc/decoders/. Wazuh gives a syslog line only to decoders that name its program. This one is
     called json, because Wazuh's own rules for EVE ask for that name. -->
<decoder name="json">
  <program_name>^fedids$</program_name>
  <plugin_decoder>JSON_Decoder</plugin_decoder>
</decoder>
