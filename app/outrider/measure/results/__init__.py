"""What a measurement leaves behind, and how it is judged, stored and shown."""
