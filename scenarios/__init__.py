"""Test scenarios: who sits where, the bots that fill the background, and how play is scored.

This package runs no engine. It is handed the loaded content and the paths that it needs.
"""

from scenarios.spec import Scenario, ScenarioError

__all__ = ["Scenario", "ScenarioError"]
