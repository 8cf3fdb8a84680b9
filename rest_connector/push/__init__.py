"""Keeps an API in step with a table: takes in the rows, plans the changes, and sends them."""

from rest_connector.push.arguments import PushArguments
from rest_connector.push.result import PushResult
from rest_connector.push.run import push

__all__ = ["PushArguments", "PushResult", "push"]
