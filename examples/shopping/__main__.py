"""Two shopping trips, each part in a process of its own. The first is killed before checkout."""

import argparse
import multiprocessing
import sys
import tempfile
from pathlib import Path

from examples.shopping.agent import shop
from examples.shopping.shop import Shop
from memwell import Memory


def story(memory, site, model=None, raise_price=False):
    def start(title, trip, request):
        print(f"\n{title}", flush=True)
        arguments = (memory.url, site.url, model, trip, request)
        process = multiprocessing.get_context("spawn").Process(target=shop, args=arguments)
        process.start()
        return process

    def finish(process):
        process.join()
        if process.exitcode:
            sys.exit("The agent's process failed.")

    site.cart_opens.clear()
    first = start("First trip", "trip-1", "Buy me a kettle.")
    while not site.cart_asked.wait(0.1):
        if not first.is_alive():
            sys.exit("The agent ended before it looked at its cart.")
    first.kill()
    first.join()
    site.cart_opens.set()
    print(f"\nKilled.\n{memory.user('ada').workflow('trip-1')}")
    if raise_price:
        site.stock["K-104"][1] += 5
    finish(start("Resumed in a new process", "trip-1", None))
    if not raise_price:
        finish(start("Second trip, in a new thread", "trip-2", "Now I need a toaster."))
    print(f"\nThe shop took {len(site.orders)} orders and refused {site.refusals} call.")


def main():
    parser = argparse.ArgumentParser(prog="python -m examples.shopping", description=__doc__)
    parser.add_argument("--model", help='a chat model such as "openai:…" (default: offline rules)')
    parser.add_argument("--raise-price", action="store_true", help="while the agent is down")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Memory(Path(folder)) as memory, Shop() as site:
        story(memory, site, options.model, options.raise_price)


if __name__ == "__main__":
    main()
