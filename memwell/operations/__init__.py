"""Work that spans several stores: deletion, maintenance, export and backup."""
