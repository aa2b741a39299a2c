"""Every scenario, through every SDK, on every back end."""

import itertools
import socket

import pytest
from runner.driver import COMMANDS, LANGUAGES
from runner.language import load_scenarios
from runner.project import fresh_url, server_urls, store_of, with_login
from runner.run import Run


def cases():
    for scenario, server in itertools.product(load_scenarios(), [None, *server_urls()]):
        if store_of(server) not in scenario.stores:
            continue
        casts = itertools.product(LANGUAGES, repeat=2) if scenario.pair else zip(COMMANDS)
        for flavours in casts:
            if flavours[0].partition("-")[0] in scenario.languages:
                path = ["+".join(flavours), store_of(server), scenario.area, scenario.name]
                name = "/".join(path).replace(" ", "_")
                group = pytest.mark.xdist_group("pairs" if scenario.pair else flavours[0])
                yield pytest.param(scenario, flavours, server, id=name, marks=group)


@pytest.fixture(scope="module")
def closed_port():
    """Bound, so that nothing else can take it, but not listening."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.mark.parametrize(("scenario", "flavours", "server"), list(cases()))
def test_scenario(scenario, flavours, server, drivers, tmp_path, closed_port):
    url = fresh_url(server, tmp_path)
    variables = {
        "url": url,
        "url_with_wrong_login": with_login(url, "stranger:hunter2"),
        "folder": str(tmp_path),
        "closed_port": closed_port,
    }
    run = Run(drivers[flavours[0]], variables)
    try:
        for name, flavour in zip(("client", "other"), flavours, strict=False):
            run.connect(name, drivers[flavour])
        run.play(scenario.steps)
        for flavour in flavours:
            drivers[flavour].call(None, "forget", None)
    except BaseException:
        # Whatever is left running in them must not fail the next scenario.
        drivers.close()
        raise
