"""The parts of the report. Each module has a report(settings) that yields Markdown."""
