"""What the handlers are built from: a site's state, the routing of queries, and what several stages compute."""
