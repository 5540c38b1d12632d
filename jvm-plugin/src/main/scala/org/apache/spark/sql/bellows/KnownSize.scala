package org.apache.spark.sql.bellows

import org.apache.spark.util.KnownSizeEstimation

/** Exposes Spark's `private[spark]` trait for an object that tells the block manager its size. */
trait KnownSize extends KnownSizeEstimation
