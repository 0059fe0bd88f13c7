"""The pages' templates, in which every value is escaped."""

import jinja2

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("fedids_report", "."), autoescape=True, undefined=jinja2.StrictUndefined
)
