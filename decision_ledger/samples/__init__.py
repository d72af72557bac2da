"""Sample data for the demo.

The tickets and the workflow's examples are synthetic: a language model wrote them for an imaginary online shop. They
come from no real customer, carry no labels, and say nothing about accuracy on real tickets.
"""

from pathlib import Path

TICKETS = Path(__file__).with_name("tickets.jsonl")
WORKFLOW = Path(__file__).with_name("support-triage.yaml")

__all__ = ["TICKETS", "WORKFLOW"]
