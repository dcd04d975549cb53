"""What is done with a built dataset: audit, card, report, export and publish."""
