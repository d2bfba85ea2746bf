"""What a station does with frames, lab results and events. No sockets, files or clocks."""
