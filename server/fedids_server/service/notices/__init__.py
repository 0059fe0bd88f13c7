"""The sites' health reports, and notices of attacks that rise at several sites."""
