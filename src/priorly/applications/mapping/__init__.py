"""Simultaneous localisation and mapping: poses and landmarks from relative measurements."""
