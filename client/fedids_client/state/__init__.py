"""What a site keeps on disk between trainings."""
