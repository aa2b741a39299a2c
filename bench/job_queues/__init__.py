"""Ackline beside job queues: handler against handler, and publish against publish."""
