"""The command line: wires services to a runtime."""
