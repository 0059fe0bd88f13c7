"""Whether a site takes a model that it is offered."""
