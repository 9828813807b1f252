"""Critical events, sent to syslog, a webhook or an OpenTelemetry collector.

The audit log is the queue. A writer only appends, and sees to it that a sender is running (`waking`). The
sender is a process of its own, one for each sink (`sender`), which reads on from that sink's place in the log
(`store`), picks what is meant for it (`events`), and moves the place only after delivery (`delivery`).
"""
