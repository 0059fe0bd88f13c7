"""Schema discovery: the columns, bins and classes that all sites share."""
