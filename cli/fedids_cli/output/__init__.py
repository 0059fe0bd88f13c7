"""What the commands print. These modules import heavy libraries, so a command imports them only when it runs."""
