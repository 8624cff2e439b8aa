"""The probe: heads solved in closed form, on frozen DINOv2 and on pixel features."""
