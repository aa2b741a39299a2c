"""Runs scenarios through the SDKs' drivers. The README describes the protocol and the language."""
