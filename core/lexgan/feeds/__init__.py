"""The `Post` type, and the decoding of messages and files into posts."""
