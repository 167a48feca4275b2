"""Real servers, clients and faults for the system tests. The fixtures are in ../conftest.py."""

from .ensemble import QUORUMD, ZOOKEEPER, Ensemble, Member
from .net import four_letter_word, free_port
from .process import ROOT, Process, binary
from .proxy import Proxy
from .waiting import DEADLINE, wait_until
from .wire import WireClient

__all__ = [
    "DEADLINE", "QUORUMD", "ROOT", "ZOOKEEPER", "Ensemble", "Member", "Process", "Proxy",
    "WireClient", "binary", "four_letter_word", "free_port", "wait_until",
]
