"""Models of texts: a classifier and topics, on one tokeniser."""
