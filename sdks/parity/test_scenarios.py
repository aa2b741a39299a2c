"""Every scenario, through every SDK and on every back end. runner/matrix.py pairs them up."""

import functools
import itertools
import socket

import pytest
from runner.gates import needs
from runner.language import load_scenarios, with_released
from runner.matrix import casts, language
from runner.project import BROKERS, fresh_url, server_urls, store_of, with_login
from runner.run import Run
from runner.stage import BrokerStage, Stage

import ackline


@functools.cache
def capabilities(server):
    """A log store is not asked, so that one that lost a capability fails its scenarios."""
    with ackline.connect(server if store_of(server) in BROKERS else "memory://") as client:
        return client.capabilities()


def cases():
    scenarios = with_released(load_scenarios())
    for scenario, server in itertools.product(scenarios, [None, *server_urls()]):
        store = store_of(server)
        if store not in scenario.stores or not needs(scenario) <= capabilities(server):
            continue
        for flavours in casts(scenario, store):
            name = "/".join(["+".join(flavours), store, scenario.area, scenario.name])
            group = "pairs" if scenario.pair else flavours[0]
            mark = pytest.mark.xdist_group(f"{group}-{store}" if store in BROKERS else group)
            yield pytest.param(scenario, flavours, server, id=name.replace(" ", "_"), marks=mark)


def stage_for(scenario, server):
    if store_of(server) not in BROKERS:
        return Stage(capabilities(server))
    fifo = store_of(server) == "sqs" and bool(needs(scenario) & {"ordered", "dedup"})
    return BrokerStage(capabilities(server), fifo=fifo)


@pytest.fixture(scope="module")
def closed_port():
    """Bound, so that nothing else can take it, but not listening."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.mark.parametrize(("scenario", "flavours", "server"), list(cases()))
def test_scenario(scenario, flavours, server, request, tmp_path, closed_port):
    kind = "confined_" if scenario.confined else "no_recheck_" if scenario.no_recheck else ""
    drivers = request.getfixturevalue(f"{kind}drivers")
    url = fresh_url(server, tmp_path)
    variables = {
        "url": url,
        "url_with_wrong_login": with_login(url, "stranger:hunter2"),
        "language": language(flavours[0]),
        "folder": str(tmp_path),
        "closed_port": closed_port,
    }
    run = Run(drivers[flavours[0]], variables, stage_for(scenario, server))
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
