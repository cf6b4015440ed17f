"""Test scenarios: seat assignment, background bots, and scoring.

This package does not run the engine. Callers pass it the loaded content and the paths it needs.
"""

from scenarios.spec import Scenario, ScenarioError

__all__ = ["Scenario", "ScenarioError"]
