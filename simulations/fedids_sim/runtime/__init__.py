"""The real ServerApp and ClientApps in one process."""
