# A coordinator and three sites train on synthetic traffic, and one of them then detects attacks that it has never seen.
# docker compose -f docker/compose.yaml up
# The `exchange` volume stands in for e-mail, and carries only the invitation and the requests.
# Here every request is admitted. In earnest, people compare fingerprints first.
name: fedids

x-fedids: &fedids
  build: {context: .., dockerfile: docker/Dockerfile}
  init: true
  cap_drop: [ALL]

x-site: &site
  <<: *fedids
  depends_on: [coordinator]
  command:
    - sh
    - -ec
    - |
      if [ ! -e own/site.toml ]; then
        fedids generate --flows 12000 --seed "$$SEED" --attacks "$$ATTACKS" --out conn.log
        fedids generate --flows 4000 --seed "$$SEED" --out later.log
        until [ -e /srv/exchange/invitation.json ]; do sleep 1; done
        fedids site init own --name "$$SITE" --invitation /srv/exchange/invitation.json --data conn.log
      fi
      cp own/request.json "/srv/exchange/$$SITE.part"
      mv "/srv/exchange/$$SITE.part" "/srv/exchange/$$SITE.json"
      exec fedids site run own

services:
  coordinator:
    <<: *fedids
    volumes: ["coordinator:/srv/fedids", "exchange:/srv/exchange"]
    command:
      - sh
      - -ec
      - |
        [ -e own/invitation.json ] || fedids federation init own --host coordinator --port 8443
        cp own/invitation.json /srv/exchange/invitation.part
        mv /srv/exchange/invitation.part /srv/exchange/invitation.json
        for site in plant utility campus; do
          until [ -e "/srv/exchange/$$site.json" ]; do sleep 1; done
          fedids federation admit own "/srv/exchange/$$site.json"
        done
        exec fedids coordinator own

  plant:
    <<: *site
    environment: {SITE: plant, SEED: "1", ATTACKS: "scan,beacon"}
    volumes: ["plant:/srv/fedids", "exchange:/srv/exchange"]

  utility:
    <<: *site
    environment: {SITE: utility, SEED: "2", ATTACKS: "flood,exfiltration"}
    volumes: ["utility:/srv/fedids", "exchange:/srv/exchange"]

  campus:
    <<: *site
    environment: {SITE: campus, SEED: "3", ATTACKS: password}
    volumes: ["campus:/srv/fedids", "exchange:/srv/exchange"]

  train:
    <<: *fedids
    network_mode: none
    volumes: ["coordinator:/srv/fedids"]
    depends_on:
      coordinator: {condition: service_healthy}
      plant: {condition: service_healthy}
      utility: {condition: service_healthy}
      campus: {condition: service_healthy}
    command: [fedids, train, own]

  broker:
    image: eclipse-mosquitto:2
    volumes: []
    command:
      - sh
      - -ec
      - |
        # Open to all, since only these services can reach it. In earnest, use TLS and passwords.
        printf 'listener 1883 0.0.0.0\nallow_anonymous true\n' > /tmp/demo.conf
        exec mosquitto -c /tmp/demo.conf

  detector:
    <<: *fedids
    build: {context: .., dockerfile: docker/detector.Dockerfile}
    volumes: ["campus:/srv/fedids"]
    depends_on:
      broker: {condition: service_started}
      train: {condition: service_completed_successfully}
    command: [fedids, detect, own/model.fedids, "mqtt://broker/flows", --state, state, --out, "-"]

  replay:
    image: eclipse-mosquitto:2
    volumes: ["campus:/srv/fedids"]
    depends_on:
      detector: {condition: service_healthy}
    command:
      - sh
      - -ec
      - |
        lines=0
        while IFS= read -r line; do
          printf '%s\n' "$$line"
          lines=$$((lines + 1))
          [ "$$((lines % 50))" -ne 0 ] || sleep 0.1
        done < /srv/fedids/later.log | mosquitto_pub --host broker --topic flows --qos 1 --stdin-line

volumes:
  coordinator:
  plant:
  utility:
  campus:
  exchange:
