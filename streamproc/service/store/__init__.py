"""The one SQLite file that holds everything the service knows."""
