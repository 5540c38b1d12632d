"""The comparison tool: times queries on several engines, and checks each answer against Spark's."""
