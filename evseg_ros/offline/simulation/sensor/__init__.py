"""The DAVIS346 sensor model, and the streams and bags that it makes."""
