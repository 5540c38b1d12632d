package dev.bellows.plugin

import dev.bellows.conf.Settings
import dev.bellows.serde.{FunctionTable, OperatorNames}

/** The tables of `docs/reference.md`. */
private[bellows] object ReferenceTables {
  private def table(title: String, heads: Seq[String], rows: Seq[Seq[String]]): String = {
    val lines = (heads +: heads.map(_ => "---") +: rows).map(_.mkString("| ", " | ", " |\n"))
    s"## $title\n\n${lines.mkString}"
  }

  private def code(text: String) = if (text.isEmpty) "" else s"`$text`"

  private def grouped(classes: Seq[(String, String)]): Seq[Seq[String]] =
    classes.groupBy(_._2).toSeq.sortBy(_._1).map { case (name, own) =>
      Seq(code(name), own.map(each => code(each._1)).sorted.mkString(", "))
    }

  def markdown: String = Seq(
    table(
      "Settings",
      Seq("Setting", "Default", "Meaning"),
      Settings.all.map(each => Seq(code(each.key), code(each.default), each.meaning))),
    table(
      "Rules",
      Seq("Rule", "What it does"),
      OptimizerRules.all.map(rule => Seq(code(rule.name), rule.summary))),
    table(
      "Operators",
      Seq("Native operator", "Replaces"),
      grouped(OperatorNames.byClass.toSeq.map(each => (each._1.getSimpleName, each._2)))),
    table(
      "Functions",
      Seq("Native function", "Catalyst expressions"),
      grouped(FunctionTable.rows.map(row => (row.key, row.name))))
  ).mkString("\n")
}
