"""Turn taking and barge-in, as a pure state machine."""
