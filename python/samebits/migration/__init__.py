"""What keeps the stored files of earlier releases usable. An audit loads none of it."""
