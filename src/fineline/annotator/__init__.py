"""The annotator: a server on this computer only, and the page (in `page/`) that it serves."""
