"""The status page, and the figures that it shows. May import what `service` may."""
