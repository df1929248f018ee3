"""Translation by the noisy channel: word links, phrase pairs and a beam search."""
