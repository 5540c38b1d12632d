package dev.bellows.optimizer.joins

import scala.annotation.tailrec

/**
 * The cost model for [[ReorderJoins]], and the search for the cheapest join order. Costs are
 * roughly in nanoseconds. A set of inputs is a bit mask, as in [[JoinGraph]].
 */
private[joins] final class JoinCosts(graph: JoinGraph, policy: BroadcastPolicy) {
  import JoinCosts._

  private def bytes(set: Long) = graph.rows(set) * graph.width(set)

  /** The cost of writing a set's rows to an exchange, reading them back and hashing them. */
  private def exchangeCost(set: Long) = graph.rows(set) * ExchangeRowCost + bytes(set)

  /** The cost of one join, without the cost of producing its sides. */
  private def joinCost(left: Long, right: Long): Double = {
    val (build, probe) = if (bytes(left) < bytes(right)) (left, right) else (right, left)
    val costPerProbe = if (graph.rows(build) < MaxCachedRows) CachedProbeCost else UncachedProbeCost
    val isBroadcast = bytes(build) <= policy.sparkThreshold ||
      policy.isWorthBroadcasting(graph.rows(build), bytes(build), bytes(probe))
    // A build side that is itself a join is measured in a stage of its own, which has a fixed cost
    // however small the side is.
    val stageCost =
      if (JoinGraph.isSingleInput(build)) 0.0 else StageCostPerByte * policy.sparkThreshold
    val probeCost = if (isBroadcast) graph.rows(probe) * costPerProbe else exchangeCost(probe)
    exchangeCost(build) + stageCost + probeCost + bytes(left | right) * OutputByteCost
  }

  def apply(order: JoinOrder): Double = order.sides.fold(0.0) { case (left, right) =>
    apply(left) + apply(right) + joinCost(left.inputs, right.inputs)
  }

  /** Puts the larger side on the left, which Spark streams if it cannot tell the sizes apart. */
  private def join(a: JoinOrder, b: JoinOrder) =
    JoinOrder(a.inputs | b.inputs, Some(if (bytes(a.inputs) < bytes(b.inputs)) (b, a) else (a, b)))

  /** The cheapest order, or `None` if every order needs a join that has no keys. */
  def cheapest: Option[JoinOrder] =
    joinGreedily(Vector.tabulate(graph.size)(input => JoinOrder(1L << input)))
      .flatMap(searchExhaustively)

  /**
   * Greedily joins pairs of parts, until few enough remain for an exhaustive search. A pair's score
   * is the factor by which the join grows its larger side, times the bytes of its smaller side.
   * Those bytes count as at least Spark's broadcast threshold. The lowest score wins, and the cost
   * of the join breaks ties.
   */
  @tailrec private def joinGreedily(parts: Vector[JoinOrder]): Option[Vector[JoinOrder]] = {
    lazy val pairs = for {
      (a, index) <- parts.zipWithIndex
      b <- parts.take(index) if graph.shareKey(a.inputs, b.inputs)
    } yield (a, b)
    if (parts.length <= MaxExhaustiveParts) Some(parts)
    else if (pairs.isEmpty) None
    else {
      val (a, b) = pairs.minBy { case (a, b) =>
        val growth = bytes(a.inputs | b.inputs) / bytes(a.inputs).max(bytes(b.inputs))
        (
          growth * bytes(a.inputs).min(bytes(b.inputs)).max(policy.sparkThreshold),
          joinCost(a.inputs, b.inputs))
      }(Ordering.fromLessThan((x, y) => x._1 < y._1 || x._1 == y._1 && x._2 < y._2))
      joinGreedily(parts.diff(Seq(a, b)) :+ join(a, b))
    }
  }

  /** Finds the cheapest order by dynamic programming over the subsets of `parts`. */
  private def searchExhaustively(parts: Vector[JoinOrder]): Option[JoinOrder] = {
    // Both arrays are indexed by a bit mask of parts. A subset with no valid order stays null.
    val best = new Array[JoinOrder](1 << parts.length)
    val costs = new Array[Double](1 << parts.length)
    parts.indices.foreach(index => best(1 << index) = parts(index))
    for (set <- 1 until best.length) {
      // `(left - 1) & set` is the next smaller subset of `set`, and `set - left` is its complement.
      // Stopping once the complement is the larger mask visits each split in two only once.
      var left = (set - 1) & set
      while (left > set - left) {
        val (a, b) = (best(left), best(set - left))
        if (a != null && b != null && graph.shareKey(a.inputs, b.inputs)) {
          val cost = costs(left) + costs(set - left) + joinCost(a.inputs, b.inputs)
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

  /** The most parts for which every order is tried. */
  private val MaxExhaustiveParts = 11

  /** The cost of passing one row through an exchange, in addition to 1 for each byte. */
  private val ExchangeRowCost = 30.0

  /** A hash table with fewer rows than this is assumed to fit in the CPU cache. */
  private val MaxCachedRows = 100000

  /** The cost of one probe of a hash table that fits in the CPU cache, and of one that does not. */
  private val CachedProbeCost = 2.0
  private val UncachedProbeCost = 8.0

  /** The cost of each byte that a join outputs. */
  private val OutputByteCost = 0.1

  /** The fixed cost of an extra stage, for each byte of Spark's broadcast threshold. */
  private val StageCostPerByte = 5.0
}
