package dev.bellows.convert

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.rules.Rule
import org.apache.spark.sql.execution.{
  ApplyColumnarRulesAndInsertTransitions,
  ColumnarToRowExec,
  ColumnarToRowTransition,
  RowToColumnarExec,
  SparkPlan,
  WholeStageCodegenExec
}

import dev.bellows.cache.CacheSerializer
import dev.bellows.execution.{
  BellowsBroadcastExchangeExec,
  BellowsColumnarToRowExec,
  BellowsExec,
  BellowsOperatorExec,
  BellowsRowToColumnarExec,
  BellowsShuffleExchangeExec,
  BellowsWriteFilesExec
}
import dev.bellows.vector.UnsafeEncoding

/**
 * Corrects the row and batch transitions that Spark inserts around native nodes. Below, `a <- b`
 * means that `b` is the child of `a`.
 * {{{
 *   ColumnarToRow <- BellowsExchange, at the root    =>  BellowsExchange
 *   ColumnarToRow <- a native operator, at the root  =>  BellowsColumnarToRow <- that operator
 *   ColumnarToRow <- BellowsBroadcastExchange        =>  BellowsBroadcastExchange
 *   ColumnarToRow <- a wide or nested native node    =>  BellowsColumnarToRow <- that node
 *   ColumnarToRow <- BellowsExchange, before 4.1     =>  BellowsColumnarToRow <- BellowsExchange
 *   a native node <- RowToColumnar                   =>  a native node <- BellowsRowToColumnar
 *   BellowsWriteFiles <- ColumnarToRow <- batches    =>  BellowsWriteFiles <- batches
 * }}}
 * Spark's own transitions would fail in three of these cases:
 *   - In the first, AQE requires a stage's root to be its exchange.
 *   - In the third, `ColumnarToRow` cannot broadcast.
 *   - In the fifth, `ColumnarToRow` rejects a canonicalised shuffle stage as its child.
 */
private[bellows] object FixTransitions extends Rule[SparkPlan] {

  /**
   * Converts batches to rows, for a Spark operator that must not be given batches. Spark inserts no
   * transitions below an existing one, so this method inserts those too.
   */
  def asRows(batches: SparkPlan): SparkPlan =
    ColumnarToRowExec(ApplyColumnarRulesAndInsertTransitions(Nil, outputsColumnar = true)(batches))

  /**
   * Whether rows are too wide for whole-stage codegen or have nested values. The native library
   * then writes the `UnsafeRow`s itself.
   */
  private def isSlowToCopy(batches: SparkPlan) =
    WholeStageCodegenExec.isTooManyFields(conf, batches.schema) || batches.output.exists(column =>
      UnsafeEncoding.appliesTo(column.dataType))

  private def isShuffle(batches: SparkPlan) =
    BellowsExec.unwrap(batches).exists(_.isInstanceOf[BellowsShuffleExchangeExec])

  override def apply(plan: SparkPlan): SparkPlan = {
    val root = plan match {
      case ColumnarToRowExec(exchange: BellowsShuffleExchangeExec) => exchange
      // No generated code reads the rows at the root, so this avoids compiling any.
      case ColumnarToRowExec(child: BellowsOperatorExec) => BellowsColumnarToRowExec(child)
      // The root of a plan that is being cached must output batches.
      case RowToColumnarExec(rows) if CacheSerializer.cachesNatively(rows.output, conf) =>
        BellowsRowToColumnarExec(rows)
      case _ => plan
    }
    root.transformUp {
      case ColumnarToRowExec(child)
          if BellowsExec.unwrap(child).exists(_.isInstanceOf[BellowsBroadcastExchangeExec]) =>
        child
      case ColumnarToRowExec(child) if ConversionCost.isNative(child) && isSlowToCopy(child) =>
        BellowsColumnarToRowExec(child)
      case ColumnarToRowExec(child) if !Shim.supportsColumnarToRowOverShuffle && isShuffle(child) =>
        BellowsColumnarToRowExec(child)
      case write: BellowsWriteFilesExec =>
        write.mapChildren {
          case transition: ColumnarToRowTransition => transition.child
          case batches if batches.supportsColumnar => batches
          case rows => BellowsRowToColumnarExec(rows)
        }
      case native: BellowsExec =>
        native.mapChildren {
          case RowToColumnarExec(rows) => BellowsRowToColumnarExec(rows)
          case batches => batches
        }
    }
  }
}
