package dev.bellows.convert

import org.apache.spark.sql.catalyst.plans.logical.{LogicalPlan, ReturnAnswer}
import org.apache.spark.sql.execution.{SparkPlan, SparkStrategy}

import dev.bellows.conf.Settings
import dev.bellows.scan.Connector

/**
 * Cuts the fixed cost of Iceberg's scans. This strategy plans nothing. It is the only extension
 * point that sees a whole query after its scans have been built, and before they are planned.
 */
private[bellows] object ShareIcebergBroadcasts extends SparkStrategy {
  private lazy val adapter = Connector.Iceberg.adapter[LogicalPlan => Unit]("Broadcasts")

  override def apply(plan: LogicalPlan): Seq[SparkPlan] = {
    if (plan.isInstanceOf[ReturnAnswer] && Settings.isActive(plan.conf)) adapter.foreach(_(plan))
    Nil
  }
}
