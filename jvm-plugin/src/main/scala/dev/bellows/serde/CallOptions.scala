package dev.bellows.serde

import java.time.{Instant, ZoneId}
import java.util.Locale
import java.util.concurrent.ConcurrentHashMap

import scala.util.Try

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.expressions.{
  Expression,
  StringLiteral,
  TimeZoneAwareExpression
}
import org.apache.spark.sql.catalyst.util.DateTimeUtils
import org.apache.spark.sql.internal.SQLConf

/** What a kernel must be told of the session and the JVM, to give Spark's result. */
private[serde] object CallOptions {
  type Options = Map[String, String]

  def settings(keys: String*): Options =
    keys.map(key => key -> SQLConf.get.getConfString(key)).toMap

  /** Java 19 changed the digits that a double prints as, which Spark rounds and casts through. */
  def javaVersion: Options = Map("java.specification.version" -> Runtime.version.feature.toString)

  def caseMapping: Options =
    Map("icu" -> Shim.mapsCaseWithIcu.toString, "user.language" -> Locale.getDefault.getLanguage)

  def sessionZone(expression: TimeZoneAwareExpression): Options =
    expression.timeZoneId.map(_ => "zone" -> offsets(expression.zoneId)).toMap

  def timeParsing(expression: TimeZoneAwareExpression): Options =
    sessionZone(expression) ++ settings("spark.sql.legacy.timeParserPolicy")

  /** Nothing unless `name` is a literal, and a zone's. */
  def namedZone(option: String, name: Expression): Options = name match {
    case StringLiteral(id) =>
      Try(DateTimeUtils.getZoneId(id)).toOption.map(option -> offsets(_)).toMap
    case _ => Map.empty
  }

  /** Later instants are left to Spark in a zone whose offset still changes. */
  private val Horizon = Instant.parse("2100-01-01T00:00:00Z")

  private val listed = new ConcurrentHashMap[ZoneId, String]

  /** As `Zone::of` in the library reads them. */
  private def offsets(zone: ZoneId): String = listed.computeIfAbsent(
    zone,
    _ => {
      val rules = zone.getRules
      val all = Iterator.iterate(rules.nextTransition(Instant.MIN))(change =>
        rules.nextTransition(change.getInstant))
      val (known, later) = all.takeWhile(_ != null).span(_.getInstant.isBefore(Horizon))
      val changes = known
        .map(change => s" ${change.toEpochSecond} ${change.getOffsetAfter.getTotalSeconds}")
        .mkString
      s"${rules.getOffset(Instant.MIN).getTotalSeconds}$changes${later.take(1).map(" " + _.toEpochSecond).mkString}"
    }
  )
}
