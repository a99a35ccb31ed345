"""How connections fail."""


class TransportError(ConnectionError):
    """A connection could not be made, or has ended."""


class LinkClosed(TransportError):
    """No more messages will come."""


class Fenced(TransportError):
    """The buffer wants no more of this attempt. The sender's other attempts go on."""
