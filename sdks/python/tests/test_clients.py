"""The blocking client is generated from the asyncio one."""

import inspect
import runpy
import typing

import pytest
from support import ROOT

import ackline
import ackline.aio


def public_methods(client):
    return {name: method for name, method in inspect.getmembers(client) if not name.startswith("_")}


def test_the_blocking_client_is_up_to_date():
    tool = runpy.run_path(str(ROOT / "sdks/python/tools/generate_client.py"))
    for file, fresh in tool["generate"]().items():
        assert file.read_text("utf-8") == fresh, "run sdks/python/tools/generate_client.py"


def test_both_clients_take_the_same_arguments():
    def calls(client):
        public = (name for name in dir(client) if not name.startswith("_"))
        parameters = {name: inspect.signature(getattr(client, name)).parameters for name in public}
        return {
            name: [(each.name, each.kind, each.default) for each in listed.values()]
            for name, listed in parameters.items()
        }

    assert calls(ackline.Client) == calls(ackline.aio.Client)


@pytest.mark.parametrize("module", [ackline, ackline.aio], ids=["blocking", "asyncio"])
def test_every_method_has_a_docstring_and_its_own_clients_types(module):
    methods = public_methods(module.Client)
    returns = {name: typing.get_type_hints(method)["return"] for name, method in methods.items()}
    assert returns["lease_topic"] == list[module.Message]
    assert returns["consume"] is module.Consumer
    assert returns["messages"] is module.MessageIterator
    assert all(method.__doc__ for method in methods.values())

    plain = {name for name, method in methods.items() if not inspect.iscoroutinefunction(method)}
    assert plain == (set(methods) if module is ackline else {"messages", "pipeline"})
