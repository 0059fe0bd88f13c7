"""A small MQTT client, for records coming in and alerts going out. `client` is the entry point.

A broker drops what a subscriber is too slow to take. Paho's client reads each message with several system calls, and
beside a thread that scores, it takes only a fraction of a burst. This one reads and acknowledges thousands at a time.
"""
