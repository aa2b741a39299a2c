"""What Ackline takes in threads, connections, calls, memory and space."""
