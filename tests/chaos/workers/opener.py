"""Opens a store when told to, and says when it has read every subscription."""

import sys
import time

import ackline

url, *places = sys.argv[1:]
print("ready", flush=True)
sys.stdin.readline()
while True:
    try:
        client = ackline.connect(url)
        for place in places:
            client.stats(*place.split(","))
        break
    except ackline.UnavailableError as error:
        # A long migration can outlast the timeout of those who wait for it.
        print(error, file=sys.stderr)
        time.sleep(0.05)
print("open", flush=True)
sys.stdin.readline()
