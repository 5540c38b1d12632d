package dev.bellows.optimizer.joins

import scala.annotation.tailrec

/** What an order of joins costs, in about the nanoseconds that it takes, and the cheapest order. */
private[joins] final class JoinCosts(graph: JoinGraph, limits: BroadcastPolicy) {
  import JoinCosts._

  private def bytes(set: Long) = graph.rows(set) * graph.width(set)

  /** To write rows into an exchange, read them back, and hash them. */
  private def moved(set: Long) = graph.rows(set) * MovedRow + bytes(set)

  private def step(left: Long, right: Long): Double = {
    val (build, probe) = if (bytes(left) < bytes(right)) (left, right) else (right, left)
    val probing = if (graph.rows(build) < CachedRows) CachedProbe else MissedProbe
    val isBroadcast = bytes(build) <= limits.ofSpark ||
      limits.repays(graph.rows(build), bytes(build), bytes(probe))
    // A joined side is measured in a stage of its own, which has a price however small it is.
    val stage = if (JoinGraph.isOne(build)) 0.0 else StageCost * limits.ofSpark
    val probes = if (isBroadcast) graph.rows(probe) * probing else moved(probe)
    moved(build) + stage + probes + bytes(left | right) * YieldedByte
  }

  def apply(order: JoinOrder): Double = order.sides.fold(0.0) { case (left, right) =>
    apply(left) + apply(right) + step(left.inputs, right.inputs)
  }

  /** The larger side goes left, where Spark streams it if it cannot tell. */
  private def join(a: JoinOrder, b: JoinOrder) =
    JoinOrder(a.inputs | b.inputs, Some(if (bytes(a.inputs) < bytes(b.inputs)) (b, a) else (a, b)))

  /** None if it would take a join without keys. */
  def cheapest: Option[JoinOrder] =
    fewer(Vector.tabulate(graph.size)(input => JoinOrder(1L << input))).flatMap(searched)

  /** Makes the joins that add the fewest rows, until few enough parts are left to try every order. */
  @tailrec private def fewer(parts: Vector[JoinOrder]): Option[Vector[JoinOrder]] = {
    lazy val pairs = for {
      (a, index) <- parts.zipWithIndex
      b <- parts.take(index) if graph.shareKey(a.inputs, b.inputs)
    } yield (a, b)
    if (parts.length <= MaxSearched) Some(parts)
    else if (pairs.isEmpty) None
    else {
      val (a, b) = pairs.minBy { case (a, b) =>
        val kept = bytes(a.inputs | b.inputs) / bytes(a.inputs).max(bytes(b.inputs))
        (kept * bytes(a.inputs).min(bytes(b.inputs)).max(limits.ofSpark), step(a.inputs, b.inputs))
      }(Ordering.fromLessThan((x, y) => x._1 < y._1 || x._1 == y._1 && x._2 < y._2))
      fewer(parts.diff(Seq(a, b)) :+ join(a, b))
    }
  }

  /** Dynamic programming over the sets of parts. */
  private def searched(parts: Vector[JoinOrder]): Option[JoinOrder] = {
    val (best, costs) =
      (new Array[JoinOrder](1 << parts.length), new Array[Double](1 << parts.length))
    parts.indices.foreach(index => best(1 << index) = parts(index))
    for (set <- 1 until best.length) {
      var left = (set - 1) & set
      while (left > set - left) {
        val (a, b) = (best(left), best(set - left))
        if (a != null && b != null && graph.shareKey(a.inputs, b.inputs)) {
          val cost = costs(left) + costs(set - left) + step(a.inputs, b.inputs)
          if (best(set) == null || cost < costs(set)) {
            best(set) = join(a, b)
            costs(set) = cost
          }
        }
        left = (left - 1) & set
      }
    }
    Option(best.last)
  }
}

private object JoinCosts {
  private val MaxSearched = 11

  private val MovedRow = 30.0
  private val CachedRows = 100000
  private val CachedProbe = 2.0
  private val MissedProbe = 8.0
  private val YieldedByte = 0.1

  /** For each byte that Spark would broadcast unasked. */
  private val StageCost = 5.0
}
