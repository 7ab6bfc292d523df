"""Services, input data and measurement code that benchmarks and tests share."""
