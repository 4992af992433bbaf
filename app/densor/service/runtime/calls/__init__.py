"""What each call does.

To add a call on records, subclass `RecordsCall` and list it in `CALLS`. That gives it a route on both
transports, tables in and out, batching, slicing, limits, the cache and its entry in the OpenAPI document.
"""

from typing import Any

from densor.service.runtime.calls.base import Call
from densor.service.runtime.calls.events import ForgetCall, HistoryCall, RememberCall
from densor.service.runtime.calls.records import (
    ConditionalCall,
    ImputeCall,
    LogProbCall,
    TableCall,
    UnusualCall,
)
from densor.service.runtime.calls.sample import SampleCall

CALLS: dict[str, dict[str, type[Call[Any]]]] = {
    "/log_prob": {"POST": LogProbCall},
    "/unusual": {"POST": UnusualCall},
    "/conditional": {"POST": ConditionalCall},
    "/sample": {"POST": SampleCall},
    "/impute": {"POST": ImputeCall},
    "/table": {"POST": TableCall},
    "/events": {"POST": RememberCall, "DELETE": ForgetCall},
    "/history": {"POST": HistoryCall},
}
