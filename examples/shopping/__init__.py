"""An agent shops, is killed, resumes and learns. Run it with `python -m examples.shopping`."""
