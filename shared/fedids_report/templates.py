"""The Jinja environment of the HTML pages. It escapes every value, since names may come from the data."""

import jinja2

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("fedids_report", "."), autoescape=True, undefined=jinja2.StrictUndefined
)
